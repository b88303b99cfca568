# ImageNet. The paper samples the 14M-image set, not ImageNet-1K.
# The id is what the label field of this source's .beton files holds.
id: 5
