// Boost.JSON's compiled part, built here so that Boost's headers are all that a user installs.
#include <boost/json/src.hpp>
