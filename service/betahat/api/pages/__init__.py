"""What a browser is shown: the home page, reports, the sign-in form and Swagger UI."""
