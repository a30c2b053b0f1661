"""Talk to hardware: carriages and radios."""
