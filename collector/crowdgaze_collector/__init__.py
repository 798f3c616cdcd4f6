"""The server side: receives uploads and reports on a fleet."""
