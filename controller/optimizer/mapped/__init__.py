"""Planning on a map of the guide, whose fades are far narrower than any smooth search's steps."""
