"""Tables in, tables out: rates, mixed models and site comparisons.

A counts table has one row a recording, with `site`, `point`, `start` (on one clock, or NaT), `minutes` and
`detections`. A point is its site and its name together.
"""
