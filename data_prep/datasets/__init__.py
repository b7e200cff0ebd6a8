"""One reader per data set. `registry` lists the data sets that a landmark net can be trained and tested on."""
