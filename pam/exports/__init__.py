"""Results in the forms that other programs want."""
