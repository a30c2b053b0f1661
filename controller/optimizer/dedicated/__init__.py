"""The global search for clients that each have a band to themselves."""
