from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

from shop.models import Product
from shop.version import VERSION


def front_page(request):
    items = "".join(f"<li>{product.name}" for product in Product.objects.order_by("id")[:20])
    return HttpResponse(f"<h1>Shop {VERSION}</h1><ul>{items}</ul>")


def aisle(request, name):
    items = "".join(f"<li>{product.name}" for product in Product.objects.order_by("id")[:20])
    return HttpResponse(f"<h1>Aisle {name}</h1><ul>{items}</ul>")


def bulk(request, mebibytes):
    return StreamingHttpResponse([bytes(2**20)] * mebibytes)


urlpatterns = [
    path("", front_page),
    path("aisle/<slug:name>", aisle),
    path("bulk/<int:mebibytes>", bulk),
]
