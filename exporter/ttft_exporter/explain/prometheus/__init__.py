"""The two kinds of series that Prometheus can have of a fleet, and the choice between them."""
