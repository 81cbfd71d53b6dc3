/* The daemon: puts the parts together, and turns the loop until it is told to stop. */
#ifndef MQS_RUN_RUN_H
#define MQS_RUN_RUN_H

/* Returns the exit status. */
int run_daemon(const char *config_path);

#endif
