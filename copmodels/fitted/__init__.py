"""A model before and after it is fitted: specification, coordinates, estimate and uncertainty."""
