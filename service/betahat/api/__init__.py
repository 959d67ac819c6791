"""HTTP and nothing else: routes, problem responses, guards and pages."""
