# DataComp-1B.
# The id is what the label field of this source's .beton files holds.
id: 2
