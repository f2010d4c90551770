"""The methods. Each is one function from a `Task` to a Model, listed in `table.METHODS`."""
