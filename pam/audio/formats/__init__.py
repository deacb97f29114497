"""The containers and codecs."""
