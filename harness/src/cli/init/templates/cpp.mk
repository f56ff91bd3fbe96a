# Functions start on cache lines, so that a change to one does not shift the loops of others.
CXXFLAGS ?= -std=c++17 -O2 -Wall -falign-functions=64

# Add the sources of your kernels after engine.cpp.
libengine.so: engine.cpp engine.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -shared -fPIC $(filter %.cpp,$^) $(LDFLAGS) $(LDLIBS) -o $@
