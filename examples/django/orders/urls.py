from django.shortcuts import redirect, render
from django.urls import path

from orders.models import Order, queue


def orders(request):
    if request.method == "POST":
        queue.rpush("orders", Order.objects.create(item=request.POST["item"]).id)
        return redirect("/")
    return render(request, "orders.html", {"orders": Order.objects.order_by("id")})


urlpatterns = [path("", orders)]
