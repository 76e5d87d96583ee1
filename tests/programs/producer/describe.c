/* Prints what xrayd_describe_event answers to good and bad descriptions. */
#include <stdio.h>
#include <string.h>
#include <xrayd/producer.h>

int main(void)
{
    char name[XRAYD_EVENT_NAME_MAX_BYTES + 2] = "";
    memset(name, 'n', sizeof name - 1);
    printf("long name %d\n", xrayd_describe_event(0, name, XRAYD_ENCODING_TEXT));
    printf("no name %d\n", xrayd_describe_event(0, NULL, XRAYD_ENCODING_TEXT));
    printf("bad encoding %d\n", xrayd_describe_event(0, "a", XRAYD_ENCODING_MSGPACK + 1));
    int taken = 0;
    for (uint16_t type = 0; type < 1024; type++)
        taken += xrayd_describe_event(type, name + 1, XRAYD_ENCODING_TEXT) == 0;
    printf("taken %d\n", taken);
    printf("same again %d\n", xrayd_describe_event(0, name + 1, XRAYD_ENCODING_TEXT));
    printf("changed %d\n", xrayd_describe_event(0, name + 1, XRAYD_ENCODING_JSON));
    printf("one too many %d\n", xrayd_describe_event(1024, "a", XRAYD_ENCODING_TEXT));
    return 0;
}
