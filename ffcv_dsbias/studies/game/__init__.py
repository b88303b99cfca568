"""The paper's user study, as a local web page."""
