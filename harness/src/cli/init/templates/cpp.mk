CXXFLAGS ?= -std=c++17 -O2 -Wall

# Add the sources of your kernels after engine.cpp.
libengine.so: engine.cpp engine.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -shared -fPIC $(filter %.cpp,$^) $(LDFLAGS) $(LDLIBS) -o $@
