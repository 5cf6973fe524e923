"""Experiments that a user describes by their initial state, walls and sensors, fitted by single shooting."""
