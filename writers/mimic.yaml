id: 10
title: MIMIC-CXR-JPG
layouts: >-
  its files folder, whole or in part, with mimic-cxr-2.0.0-metadata.csv(.gz), and best with
  mimic-cxr-2.0.0-split.csv(.gz)
get: physionet.org/content/mimic-cxr-jpg gives access to credentialed users.
grey_square: true
patients:
  table: mimic-cxr-*-metadata.csv*
  file: dicom_id
  patient: subject_id
  filter: ViewPosition=PA,AP
  official: {table: mimic-cxr-*-split.csv*, file: dicom_id, filter: split=train}
