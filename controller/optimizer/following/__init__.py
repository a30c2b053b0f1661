"""An antenna that moves along with the uploads: its routes, and what they gain."""
