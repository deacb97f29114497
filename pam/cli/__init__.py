"""Argument parsing and printing only. Each command loads its workflow when it runs, so that help is quick."""
