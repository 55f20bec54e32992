"""How `speak` gets through a long text.

`cast` and `script` say who speaks, and `plan` cuts the text into pieces. `earlier` finds the pieces that
stored speech already has, `studio` makes the missing takes, and `reading` stores and plays them in order.
"""
