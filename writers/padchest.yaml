id: 11
title: PadChest
layouts: its zips, packed or unpacked in any way, with PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv(.gz)
get: bimcv.cipf.es/bimcv-projects/padchest gives access on request.
grey_square: true
patients:
  table: PADCHEST_chest_x_ray_images_labels*.csv*
  file: ImageID
  patient: PatientID
  filter: Projection=PA,AP,AP_horizontal
