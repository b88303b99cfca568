# The Wikipedia-based Image Text dataset.
# The id is what the label field of this source's .beton files holds.
id: 3
