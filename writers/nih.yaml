id: 8
title: NIH ChestX-ray14
layouts: >-
  one folder of its PNGs, Kaggle's images_001 to images_012, or the .tar.gz files, best with
  Data_Entry_2017*.csv, train_val_list.txt and test_list.txt beside them
get: It is at nihcc.app.box.com/v/ChestXray-NIHCC.
grey_square: true
patients:
  table: Data_Entry_2017*.csv*
  file: Image Index
  patient: Patient ID
  filter: View Position=PA,AP
  in_path: '(?:^|/)(\d{8})_\d{3}\.\w+$'
  lists: {train: train_val_list.txt, val: test_list.txt}
