CFLAGS ?= -O2 -Wall

# Add the sources of your kernels after engine.c.
libengine.so: engine.c engine.h
	$(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC $(filter %.c,$^) $(LDFLAGS) $(LDLIBS) -o $@
