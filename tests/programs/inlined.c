/* Calls check() 101 times, all but once where it is inlined. */
volatile long sink;

int check(int x)
{
    sink = x;
    return x + 1;
}

int (*volatile hook)(int) = check;

int main(void)
{
    for (int i = 0; i < 100; i++)
        sink = check(i);
    return hook(1) != 2;
}
