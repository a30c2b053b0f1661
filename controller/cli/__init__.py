"""The pinchlab command."""
