"""What the review page asks next, and what the answers say of a detector."""
