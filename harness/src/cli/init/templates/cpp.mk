CXXFLAGS ?= -O2 -Wall
# Functions start on cache lines, so that a change to one does not shift the loops of others.
override CXXFLAGS += -falign-functions=64

# Add the sources of your kernels after engine.cpp.
libengine.so: engine.cpp layoutbench.h engine.h
	$(CXX) -std=c++17 $(CPPFLAGS) $(CXXFLAGS) -shared -fPIC $(filter %.cpp,$^) $(LDFLAGS) $(LDLIBS) -o $@
