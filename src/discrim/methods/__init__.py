"""The methods. Each is one function from a `Task` to a Model, named in `registry.METHODS`."""
