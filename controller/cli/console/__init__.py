"""The carriage and the radios under the user's own hand."""
