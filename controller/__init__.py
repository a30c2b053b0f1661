"""The optimizer, and everything that joins the other packages."""
