"""Reading Markdown, HTML, SSML and emoji as a person would read the page."""
