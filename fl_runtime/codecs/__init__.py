"""How an update becomes the bytes that are uploaded, and back."""
