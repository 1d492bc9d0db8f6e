//! Internal to Sextant: images and their preprocessing.
