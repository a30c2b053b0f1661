"""Every warning that a run or a sweep can give, each with its words, its outcome and its remedy.

A warning is a typed fact. Code decides on its type, its `code` or its `about`, never on its words.
"""
