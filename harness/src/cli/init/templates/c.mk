CFLAGS ?= -O2 -Wall
# Functions start on cache lines, so that a change to one does not shift the loops of others.
override CFLAGS += -falign-functions=64

# Add the sources of your kernels after engine.c.
libengine.so: engine.c layoutbench.h engine.h
	$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC $(filter %.c,$^) $(LDFLAGS) $(LDLIBS) -o $@
