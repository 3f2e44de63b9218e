import django


def main():
    from orders.models import Order, queue

    print("Waiting for orders")
    while True:
        if job := queue.blpop("orders", timeout=2):
            Order.objects.filter(id=int(job[1])).update(shipped=True)
            print("Shipped order", int(job[1]))


django.setup()
main()
