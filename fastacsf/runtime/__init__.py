"""How code is compiled, cached and spread over threads. Knows no chemistry."""
