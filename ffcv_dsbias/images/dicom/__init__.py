"""Recognises, decodes and displays DICOM files."""
