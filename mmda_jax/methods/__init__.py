"""One file per method. `registry.METHODS` names them; `common` is what they are built from."""
