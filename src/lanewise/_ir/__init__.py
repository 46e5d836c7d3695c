"""The typed, structured intermediate representation, where the front end and the back ends meet."""
