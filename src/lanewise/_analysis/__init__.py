"""Questions about the IR that passes, back ends and the launcher ask. Nothing here changes it."""
