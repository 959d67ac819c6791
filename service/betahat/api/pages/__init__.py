"""What a browser is shown: the workbench, reports, the sign-in form and Swagger UI."""
