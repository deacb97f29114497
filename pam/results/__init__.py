"""From the store to recordings, detections, counts and field checks."""
