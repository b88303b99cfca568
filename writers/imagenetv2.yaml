id: 6
title: ImageNetV2
layouts: imagenetv2-matched-frequency.tar.gz or either of its siblings, packed or unpacked
get: The archives are in vaishaal/ImageNetV2 on Hugging Face.
variants:
  - {name: several of its sets together, pattern: 'matched-frequency|threshold0\.7|top-images', more_than: 1}
  - {name: matched-frequency, pattern: matched-frequency}
  - {name: threshold0.7, pattern: 'threshold0\.7'}
  - {name: top-images, pattern: top-images}
