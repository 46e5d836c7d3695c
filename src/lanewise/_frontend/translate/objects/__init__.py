"""Python's data model: operators, builtins and attributes call the methods that the user's classes define.

An item takes part if `_builtins.objects.class_of` gives its class. Each handler here returns `None` when the
user has defined nothing that bears on an operation, and the rule for the built-in value then applies.
"""
