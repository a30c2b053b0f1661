"""The continuous sweep, which maps the guide on the move, and the checks that use its map."""
