"""The app and its review page: a Flask app, the server that guards it, and plain JavaScript in `static`."""
